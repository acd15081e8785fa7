"""The page and Markdown templates."""
