"""Usage: run.py [PART]...   Prints the tables of docs/performance.md."""
import resource
import sys

import costs
import fleets

PARTS = [costs.hits, costs.misses, costs.protocols, costs.kinds, costs.shapes, costs.growth, costs.tails,
         costs.memory, costs.restart, fleets.herds, fleets.cap, fleets.sharing, fleets.purges]

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
by_name = {part.__name__: part for part in PARTS}
if set(sys.argv[1:]) - set(by_name):
    sys.exit('The parts are: ' + ' '.join(by_name))
for name in sys.argv[1:] or by_name:
    by_name[name]()
