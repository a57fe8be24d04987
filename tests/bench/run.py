"""Usage: run.py [PART]...   Prints the tables of docs/performance.md."""
import importlib
import pathlib
import resource
import sys

here = pathlib.Path(__file__).parent
modules = [importlib.import_module(path.stem) for path in sorted(here.glob('*.py'))
           if '\nPARTS = ' in path.read_text()]
by_name = {part.__name__: part for module in modules for part in module.PARTS}

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
if set(sys.argv[1:]) - set(by_name):
    sys.exit('The parts are: ' + ' '.join(by_name))
for name in sys.argv[1:] or by_name:
    by_name[name]()
