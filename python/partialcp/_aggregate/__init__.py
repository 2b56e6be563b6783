"""Best labels from votes and a model: the first step of an audit, and all of `aggregate`."""
