"""Development tools for opdiff."""
