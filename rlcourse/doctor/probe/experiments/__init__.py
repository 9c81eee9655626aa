"""Twin runs: the script again, with one thing changed, in a process of its own.

The doctor imports the experiments to send them, so they import no torch. What needs torch is done
by `twin.Twin` and the modules that it imports. `doctor.inquiries` judges the answers.
"""
