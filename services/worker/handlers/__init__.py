"""Task handlers, which run in processes apart from the worker so that they can always be killed.

worker (pool.py, process.py) ──► fork server (forkserver.py) ──► handler processes (child.py)
"""
