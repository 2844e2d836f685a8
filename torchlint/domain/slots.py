"""The slots in which the model keeps its own state. No Python name can collide with one."""

CONTENT = "<content>"  # the `Items` of a container
NOW = "<now>"  # the latest snapshot of a tensor
SHARED = "<shared>"  # set on a container that a callback may fill at any time
PRESUMED = "<presumed>"  # the `Tensor` that an unknown value is like, should it be one
PENDING = "<pending>"  # on a `Stream` whose code has not run yet
OWNER = "<owner>"  # on an unknown attribute that may be a method: whose it is
PREFIX = "<prefix>"  # what an unknown text is known to start with
DICT_CLASS = "<dict_class>"  # stands for `dict` among the bases of a class
ENTRIES = "<dict>"  # on an instance of a class that derives from `dict`: the dict that it is
BY_ATTRIBUTE = "<by attribute>"  # on a dict whose keys are attributes too, and on its lists
FROM_FILE = "<from file>"  # on a container that a settings file has filled
DEPENDENTS = "<dependents>"  # on such a dict: each key, and a dict and key interpolated from it
VIEWED = "<viewed>"  # on the result of `vars`: the object whose attributes it holds
AS_INT = "<as int>"  # on an unknown text: the number that it spells
# On an unknown number: a switch, what the number is while that is off, and its least value if on.
SWITCHED = "<switched>"
AT_LEAST = "<at least>"  # on an unknown number: the least that it can be
