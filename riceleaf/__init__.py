"""The command line: a thin layer that imports each subcommand's work only when it runs."""
