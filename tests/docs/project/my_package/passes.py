import torch

relu = torch.ops.aten.relu.default


def fuse(graph):
    for node in graph.find_nodes(op="call_function", target=relu):
        if node.args[0].target is relu:
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)


class FoldNorms:
    def __call__(self, graph):
        graph.eliminate_dead_code()
