"""The lab: reads agent logs, replays them under each policy, and measures against the optimum.

`hotset.logs` gives events, the use rule makes a trace of them, and the rest works on traces.
"""
