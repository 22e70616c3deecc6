%% A Cowboy server on loopback, which hashes and compresses what it is sent.
-module(web).
-export([start/0, init/2]).

start() ->
    {ok, _} = application:ensure_all_started(cowboy),
    Routes = cowboy_router:compile([{'_', [{"/[...]", ?MODULE, []}]}]),
    Options = #{env => #{dispatch => Routes}, stream_handlers => [cowboy_compress_h, cowboy_stream_h]},
    {ok, _} = cowboy:start_clear(web, [{ip, {127, 0, 0, 1}}, {port, 0}], Options),
    ranch:get_port(web).

init(Request, State) ->
    {ok, Body, Read} = cowboy_req:read_body(Request),
    Reply = [base64:encode(crypto:hash(sha512, Body)), Body],
    {ok, cowboy_req:reply(200, #{}, Reply, Read), State}.
