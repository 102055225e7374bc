"""The aiohttp application."""

from aiohttp import web

from copilot_server.api import openapi, playground
from copilot_server.api.guards import explain_errors, require_key
from copilot_server.api.state import STATE, State
from copilot_server.api.wire import request_id

_LARGEST_BODY = 16 * 2**20
_MODULES = (*openapi.DIALECTS, openapi, playground)


def make_app(state: State, api_key: str | None = None) -> web.Application:
    middlewares = [explain_errors, *([require_key(api_key)] if api_key else [])]
    app = web.Application(middlewares=middlewares, client_max_size=_LARGEST_BODY)
    app[STATE] = state
    routes = [route for module in _MODULES for route in module.routes if isinstance(route, web.RouteDef)]
    app.add_routes(routes)
    app.add_routes(web.route(route.method, "/k/{key}" + route.path, route.handler) for route in routes)
    app.on_response_prepare.append(_label)
    return app


async def _label(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Request-Id"] = request_id(request)
