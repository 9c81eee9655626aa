"""`compare`: do these runs learn as a correct implementation does, or as those others do?"""
