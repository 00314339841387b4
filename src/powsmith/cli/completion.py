"""`powsmith completion`: the script by which a shell completes commands, options and their values."""

from typing import Annotated, Literal

import typer

app = typer.Typer()


@app.command(
    epilog="""
    eval "$(powsmith completion bash)"   # in ~/.bashrc
    eval "$(powsmith completion zsh)"    # in ~/.zshrc, after compinit
    powsmith completion fish > ~/.config/fish/completions/powsmith.fish
    powsmith completion powershell | Out-String | Invoke-Expression   # in $PROFILE
    """
)
def completion(
    shell: Annotated[
        Literal["bash", "zsh", "fish", "powershell"],
        typer.Argument(metavar="SHELL", help="bash, zsh, fish or powershell."),
    ],
) -> None:
    """Print the script for tab completion in a shell."""
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    print(get_completion_script(prog_name="powsmith", complete_var="_POWSMITH_COMPLETE", shell=shell))
