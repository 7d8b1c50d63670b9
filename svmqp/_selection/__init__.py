"""Users' pickles name `search.Selection` and `search.Best`, so they stay here."""
