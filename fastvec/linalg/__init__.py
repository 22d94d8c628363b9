"""Matrix products, moments, eigensolvers and SVDs that several methods share."""
