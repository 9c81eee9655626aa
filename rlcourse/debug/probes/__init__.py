"""The probes: tiny tasks with known answers, each of which tests one part of an agent."""
