# The Elixir forms of the cases in waits.erl. It gives each name with whom it waits for.
defmodule Waits do
  def cases do
    deaf = spawn(Process, :sleep, [:infinity])

    for_deaf = [
      genserver_call: fn -> GenServer.call(deaf, {:secret_job, 1}, :infinity) end,
      genserver_call_with_timeout: fn -> GenServer.call(deaf, {:secret_job, 1}, 1_000_000) end,
      agent_get: fn -> Agent.get(deaf, & &1, :infinity) end,
      io_puts: fn -> IO.puts(deaf, "text") end
    ]

    done = fn count -> for _ <- 1..count, do: Task.async(fn -> :ok end) end
    {:ok, tasks} = Task.Supervisor.start_link()

    for_child = [
      task_await: &Task.await(Task.async(&1), :infinity),
      task_yield: &Task.yield(Task.async(&1), 1_000_000),
      task_await_many: &Task.await_many(done.(2) ++ [Task.async(&1)], :infinity),
      task_await_very_many: &Task.await_many(done.(100) ++ [Task.async(&1)], :infinity),
      task_yield_many: &Task.yield_many(done.(2) ++ [Task.async(&1)], 1_000_000),
      supervised_task: &Task.await(Task.Supervisor.async_nolink(tasks, &1), :infinity)
    ]

    stream = fn child -> Enum.to_list(Task.async_stream([1], fn _ -> child.() end, timeout: :infinity)) end
    {_, task} = for_child(:async_stream, stream)
    # A stream waits for the process that it has started to look after its tasks.
    {:links, links} = Process.info(Process.whereis(:async_stream), :links)
    [keeper] = links -- [task]

    Enum.map(for_deaf, fn {name, wait} -> {plant(name, wait), deaf} end) ++
      Enum.map(for_child, fn {name, wait} -> for_child(name, wait) end) ++ [async_stream: keeper]
  end

  defp for_child(name, wait) do
    parent = self()
    plant(name, fn -> wait.(fn -> send(parent, {:child, self()}) && Process.sleep(:infinity) end) end)
    receive do: ({:child, child} -> {name, child})
  end

  defp plant(name, wait) do
    Process.register(spawn(fn -> {wait.()} end), name)
    name
  end
end

Waits.cases()
