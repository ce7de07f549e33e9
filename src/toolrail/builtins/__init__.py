"""Tools that come with toolrail. Offer one by listing it in `Engine([...])`."""
