%% Applications that run the same code, in workers that are gone long before they are named.
-module(owned).
-export([launch/2, start/2, stop/1, init/1, dispatcher/1, load/0, everyone/0]).

%% Each worker of the application spins so many times.
launch(Name, Spins) ->
    ok = application:load({application, Name, [{mod, {?MODULE, {Name, Spins}}}]}),
    application:start(Name).

%% The supervisor of `cart` has a name, and that of another application has none.
start(normal, {cart, Spins}) -> supervisor:start_link({local, cart_sup}, ?MODULE, Spins);
start(normal, {_, Spins}) -> supervisor:start_link(?MODULE, Spins).

stop(_) -> ok.

init(Spins) -> {ok, {#{}, [#{id => dispatcher, start => {?MODULE, dispatcher, [Spins]}}]}}.

dispatcher(Spins) ->
    {ok, proc_lib:spawn_link(fun() ->
        {ok, Name} = application:get_application(),
        register(Name, self()),
        %% It outlives its parent, so only `$ancestors` leads to its supervisor.
        await(proc_lib:spawn(fun() -> proc_lib:spawn(timer, sleep, [infinity]) end)),
        dispatch(Spins)
    end)}.

%% One request to each in turn, so that both see the same machine.
load() ->
    [begin It ! {work, self()}, receive done -> ok end end || It <- [cart, billing]],
    load().

%% A worker's parent is as short-lived as the worker.
dispatch(Spins) ->
    receive {work, From} -> ok end,
    await(proc_lib:spawn(fun() -> await(proc_lib:spawn(fun() -> spin(Spins) end)) end)),
    From ! done,
    dispatch(Spins).

await(Pid) ->
    Monitor = monitor(process, Pid),
    receive {'DOWN', Monitor, _, _, _} -> ok end.

spin(0) -> ok;
spin(Left) -> spin(Left - 1).

%% The VM's own answers: each process, its application, and the supervisor that lists it as a child.
everyone() ->
    Parents = maps:from_list([{Child, name(It)} || It <- processes(), is_supervisor(It), {_, Child, _, _} <- supervisor:which_children(It)]),
    [{It, application_of(It), maps:get(It, Parents, null)} || It <- processes()].

is_supervisor(Pid) -> element(1, proc_lib:translate_initial_call(Pid)) =:= supervisor.

name(Pid) ->
    case process_info(Pid, registered_name) of
        {registered_name, Name} -> Name;
        [] -> harness:name(proc_lib:translate_initial_call(Pid))
    end.

application_of(Pid) ->
    case application:get_application(Pid) of
        {ok, Name} -> Name;
        undefined -> null
    end.
