"""The HTML page of a picture: `render.py` fills `page.html` with the data and the scripts."""
