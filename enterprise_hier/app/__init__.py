"""The `enterprise-hier` command: a config file in, a result and a report out."""
