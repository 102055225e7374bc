"""The aiohttp application."""

from aiohttp import web

from copilot_server.api import openapi
from copilot_server.api.auth import answer_challenges, check_keys, keep_pages_out
from copilot_server.api.middleware import explain_errors, observe, refuse_while_draining
from copilot_server.api.routes import admin, copilot, edits, llamacpp, mistral, ollama, openai, playground, tabby
from copilot_server.api.state import STATE, AppState
from copilot_server.api.wire import request_id
from copilot_server.serving.keys import Keys

_ROUTE_MODULES = (admin, copilot, edits, llamacpp, mistral, ollama, openai, openapi, playground, tabby)


def make_app(state: AppState, keys: Keys) -> web.Application:
    guards = [
        keep_pages_out(state.settings),
        answer_challenges(keys),
        check_keys(state.settings, keys),
        refuse_while_draining,
    ]
    # aiohttp would go on inflating a body that has been refused.
    app = web.Application(middlewares=[observe, explain_errors, *guards], handler_args={"auto_decompress": False})
    app[STATE] = state
    routes = [route for module in _ROUTE_MODULES for route in module.routes if isinstance(route, web.RouteDef)]
    app.add_routes(routes)
    app.add_routes(web.route(route.method, "/k/{key}" + route.path, route.handler) for route in routes)
    app.on_response_prepare.append(_label)
    return app


async def _label(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Request-Id"] = request_id(request)
