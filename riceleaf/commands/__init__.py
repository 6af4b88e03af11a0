"""One module for each subcommand, each with `run(arguments) -> exit code`."""
