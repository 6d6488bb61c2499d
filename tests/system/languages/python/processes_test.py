from rig import WithDaemon


class Forks(WithDaemon):
    def test_a_child_leaves_its_parents_holds_and_waits_alone(self) -> None:
        program = self.start_python("""
import asyncio, os, selectors, sys, warnings
warnings.filterwarnings('ignore', '.*multi-threaded')
async def queue():
    task = asyncio.create_task(client.reserve_async('jobs', 1, wait=60))
    while not client.query('jobs').queue_length: await asyncio.sleep(0.001)
    return task
loop = asyncio.SelectorEventLoop(selectors.PollSelector())  # a fork would share an epoll
with client.reserve('jobs', 2):
    task = loop.run_until_complete(queue())
    if os.fork() == 0:
        client.consume('tokens/child', 7)
        task.cancel()
        loop.run_until_complete(asyncio.wait([task]))
        sys.exit()
    print(os.wait()[1], client.query('jobs').reserved, client.query('jobs').queue_length)
print(loop.run_until_complete(task).state)""")
        self.assertEqual(program.communicate()[0], "0 2 1\nheld\n")
        self.assert_usage("tokens", 7, 0)
