-module(service).
-export([fill_mailbox/0]).

%% A process that never runs gets 100 messages a second.
fill_mailbox() ->
    Stuck = spawn_link(fun() -> receive never -> ok end end),
    register(stuck, Stuck),
    [Stuck ! old || _ <- lists:seq(1, 5000)],
    {ok, _} = timer:send_interval(10, Stuck, new),
    timer:sleep(infinity).
