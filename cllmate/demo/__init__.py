"""The Gradio `page`. Its `actions` change a visitor's choices, and its `views` answer them from the `state`."""

import atexit
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from cllmate.errors import InputError, needing_extra
from cllmate.io.dataframes import TableSource
from cllmate.io.files import PathLike
from cllmate.weather.readers.memory import WeatherSource

LOOPBACK = ("127.0.0.1", "localhost", "::1")
MAX_UPLOAD_MB = 200
# Gradio's page would fetch a script from a CDN. With this the browser talks to this server alone.
POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"


def serve(
    model: PathLike | None = None,
    weather: WeatherSource | None = None,
    events: TableSource | None = None,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    password: str | None = None,
    block: bool = True,
) -> Any:
    """Start the page for `model`, by default the newest in runs/, and give Gradio's `Blocks`.

    A run's model needs no `weather` or `events`: it shows those that it was trained with.
    """
    on_a_space = "SPACE_ID" in os.environ  # whose own settings say who may see it
    if host not in LOOPBACK and not password and not on_a_space:
        raise InputError(f"On {host}, others could use the page. Set CLLMATE_PASSWORD, or leave out --host.")
    own_files = TemporaryDirectory(prefix="cllmate-demo-")  # the only ones that it serves
    atexit.register(own_files.cleanup)
    os.environ.update(GRADIO_TEMP_DIR=own_files.name, GRADIO_ANALYTICS_ENABLED="False", GRADIO_ALLOWED_PATHS="")

    with needing_extra("The demo", "demo"):
        import gradio as gr
    from fastapi import FastAPI, Form
    from fastapi.security import OAuth2PasswordRequestForm
    from starlette.middleware import Middleware
    from starlette.middleware.base import BaseHTTPMiddleware

    from cllmate.demo.page import build
    from cllmate.demo.rendering import SESSION_SCRIPT, STYLE
    from cllmate.demo.state import DemoState

    async def with_policy(request: Any, respond: Any) -> Any:
        response = await respond(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    def login_form(password: Annotated[str, Form()] = "") -> OAuth2PasswordRequestForm:
        """Gradio's own refuses a blank field, and its page then says nothing."""
        return OAuth2PasswordRequestForm(username=secrets.token_hex(8), password=password)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.dependency_overrides[OAuth2PasswordRequestForm] = login_form
        yield
        if state:
            state.sources.close()

    page = build(state := DemoState.open(model, weather, events))
    page.launch(
        server_name="0.0.0.0" if on_a_space else host,
        server_port=port,
        share=False,
        auth=(lambda _, given: secrets.compare_digest(given.encode(), password.encode())) if password else None,
        auth_message="Only the password is needed.",
        max_file_size=f"{MAX_UPLOAD_MB}mb",
        show_error=True,
        enable_monitoring=False,
        run_history=False,
        ssr_mode=False,
        footer_links=["api"],
        theme=gr.themes.Base(
            primary_hue="sky", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
        ),
        css=STYLE,
        js=SESSION_SCRIPT,
        app_kwargs={
            "middleware": [] if on_a_space else [Middleware(BaseHTTPMiddleware, dispatch=with_policy)],
            "lifespan": lifespan,
        },
        prevent_thread_lock=not block,
    )
    return page
