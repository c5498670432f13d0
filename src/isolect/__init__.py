"""Can agents that learned apart understand each other?

The names in __init__.pyi load on first use, so that planning a workflow does not import torch.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
