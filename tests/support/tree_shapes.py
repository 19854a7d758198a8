"""The shape of a tree in which every episode is as long as its fan-out."""


def tree_shape(fanout):
    """The parent of each node, depth by depth."""
    parents = []
    level = [None]
    for count in fanout:
        start = len(parents)
        parents += [parent for parent in level for _ in range(count)]
        level = range(start, len(parents))
    return parents
