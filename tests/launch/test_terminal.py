import shlex

from tests.launch.stand_in import RUN, environment
from tests.launch.terminal import PROMPT, Terminal

CLIENT = """
heard = []
signal.signal(signal.SIGINT, lambda *_: (heard.append(1), os.write(1, b"interrupted")))
print("on a terminal:", all(map(os.isatty, range(3))), flush=True)
while (line := typed()) != "quit":
    if line == "suspend":
        os.kill(os.getpid(), signal.SIGSTOP)
    print("heard", line, len(heard), flush=True)
sys.exit(3)
"""


def test_ctrl_c_arrives_once_and_job_control_works(tmp_path):
    with Terminal(environment(tmp_path, CLIENT), tmp_path) as terminal:
        terminal.type(shlex.join([*RUN, "claude"]) + "\n")
        terminal.expect("dashboard at http://127.0.0.1:")
        terminal.expect("on a terminal: True")
        terminal.type("\x03")
        terminal.expect("interrupted")

        # By the key, and then as a client does that reads the key itself.
        for keys, line in (("\x1a", "first"), ("suspend\n", "second")):
            terminal.type(keys)
            terminal.expect("Stopped")
            terminal.expect(PROMPT)
            terminal.type("fg\n")
            terminal.expect("run claude")
            terminal.type(f"{line}\n")
            terminal.expect(f"heard {line} 1")

        terminal.type("quit\n")
        terminal.expect(PROMPT)
        terminal.type("echo status $?\n")
        terminal.expect("status 3")
