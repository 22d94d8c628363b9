"""How vectors go to and come from files, and the objects of other libraries."""
