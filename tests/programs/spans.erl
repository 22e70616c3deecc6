%% Requests with nested spans, in the context that OpenTelemetry's API keeps.
%% A span's id follows from its trace's id and the function that runs in it.
-module(spans).
-export([serve/1, not_understood/0, wait/0]).

-define(CONTEXT, '$__current_otel_ctx').
-define(KEY, {otel_tracer, span_ctx}).

serve(Api) ->
    %% Small integers and bignums of one and of two words.
    Trace = rand:uniform(1 bsl lists:nth(rand:uniform(4), [40, 64, 127, 127])),
    Others = maps:from_list([{{baggage, It}, It} || It <- lists:seq(1, rand:uniform(20) - 1)]),
    within(Others#{tenant => 1, ?KEY => span(Api, Trace, 1)}, fun() ->
        outer(),
        within((get(?CONTEXT))#{?KEY := span(Api, Trace, 2)}, fun inner/0),
        outer()
    end),
    bare(),
    serve(Api).

within(Context, Work) ->
    Before = put(?CONTEXT, Context),
    Work(),
    put(?CONTEXT, Before).

span(Api, Trace, Depth) ->
    Span = (Trace * 4 + Depth) band (1 bsl 64 - 1),
    case Api of
        '1.4' -> {span_ctx, Trace, Span, 1, [], true, false, true, undefined};
        '1.5' -> {span_ctx, Trace, <<"hex">>, Span, <<"hex">>, 1, [], true, false, true, undefined}
    end.

%% Each makes garbage, so that samples fall into GC too.
outer() -> {work(30)}.
inner() -> {work(30)}.
bare() -> {work(30)}.

work(0) -> ok;
work(Left) -> put(garbage, lists:seq(1, 1000)), work(Left - 1).

not_understood() ->
    Record = span('1.4', 1 bsl 100, 1),
    Contexts = [
        #{?KEY => erlang:append_element(Record, later_field)},
        #{?KEY => setelement(1, Record, other_record)},
        #{?KEY => setelement(2, Record, 0)},
        #{?KEY => setelement(2, Record, 1 bsl 130)},
        #{?KEY => setelement(2, Record, -(1 bsl 100))},
        #{?KEY => setelement(3, Record, 1 bsl 70)},
        #{?KEY => setelement(3, Record, <<1:64>>)},
        #{?KEY => undefined, {otel_tracer, other} => Record},
        maps:from_list([{?KEY, Record} | [{It, It} || It <- lists:seq(1, 40)]]),
        {?KEY, Record, Record},
        [Record]
    ],
    [within(It, fun outer/0) || It <- Contexts],
    not_understood().

wait() ->
    register(waiter, self()),
    within(#{?KEY => span('1.5', 16#abc, 1)}, fun() -> receive never -> ok end end).
