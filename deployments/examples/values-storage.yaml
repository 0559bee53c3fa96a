# Chart values that add the class storage.fabric-dra.io: a node's InfiniBand adapters that are not rails.
classes:
  storage: {like: infiniband-other}
