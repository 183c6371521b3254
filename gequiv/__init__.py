from gequiv import groups
from gequiv.errors import InputError, LimitError
from gequiv.groups import Group, Rep, intertwiner_dim
