import pytest
from typer.testing import CliRunner

from fxproof.harness.cli import app

POSITIVE = ["--assume", "A >= 1", "--assume", "B >= 1"]


def run(*args):
    return CliRunner().invoke(app, [*map(str, args)])


@pytest.mark.parametrize(
    ("args", "status", "text"),
    [
        (["prove", "i//A//B == i//(A*B)", *POSITIVE], 0, "proved"),
        (["prove", "-(-i//A) >= i//A", *POSITIVE], 0, "assuming A >= 1"),
        (["prove", "i%A == i", "--assume", "A >= 1", "--assume", "i >= 0"], 1, "A = 1, i = 1"),
        (["prove", "i//A*A <= i + abs(A)"], 1, "divides by zero at A = 0"),
        (["prove", "A == 0", *POSITIVE, "--assume", "A < 0"], 2, "contradict"),
        (["prove", "i/A == 1"], 2, "column 1"),
        (["simplify", "i%(A*B)//A*A + i%A", *POSITIVE], 0, "i%(A*B)\n"),
        (["simplify", "i +"], 2, "syntax error"),
    ],
)
def test_output_and_exit_status(args, status, text):
    result = run(*args)
    assert result.exit_code == status
    assert text in result.output


def test_only_a_proof_is_written(tmp_path):
    file = tmp_path / "proof.smt2"
    run("simplify", "i//A//B", *POSITIVE, "--smtlib", file)
    proof = file.read_text()
    assert "i//A//B" in proof
    assert proof.endswith("(check-sat)\n")
    assert "not written" in run("prove", "i == 0", "--smtlib", file).output
    assert file.read_text() == proof
    assert run("prove", "i == i", "--smtlib", tmp_path / "missing" / "proof").exit_code == 2
