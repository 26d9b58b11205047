"""The lab: reads agent logs, replays them under each policy, and measures against the optimum.

Readers give events, the use rule makes a trace of them, and all the rest works on traces.
"""
