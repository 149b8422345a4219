"""The rules that turn levels, rates and laboratory samples into findings."""
