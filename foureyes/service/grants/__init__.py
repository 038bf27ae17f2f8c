"""The signed grant that a winning claim gets, for the system that does the work to check.

A role's `grants`, such as `audit`, are another thing. They are in `authz.scope`.
"""
