import numpy as np

from fastvec.distributed.cluster import Cluster


def test_a_task_gets_aligned_arrays(client):
    def make_misaligned():
        return [np.frombuffer(bytes(17), np.float64, offset=1)]

    def is_aligned(arrays):
        return arrays[0].flags.aligned

    cluster = Cluster(client)
    address = next(iter(cluster.workers))
    arrays = client.submit(make_misaligned, workers=[address])
    assert not client.submit(is_aligned, arrays, workers=[address]).result()
    assert cluster.gather([cluster.submit(is_aligned, arrays, on=address)]) == [True]
