"""The union of a square CSR graph with its transpose, by ranges of rows that threads share out.

Callers pass only columns that are rows of the graph. An edge with a weight of 0 does not count.
Each result takes two calls: one without arrays to write to counts its edges, and so sizes them.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t

ctypedef struct Graph:
    const int64_t* row_starts
    const int32_t* columns
    const float* weights
    Py_ssize_t n_rows

ctypedef struct Edges:  # Edges are appended to row `i` at `ends[i]`, or only counted there.
    int64_t* ends
    int32_t* columns
    float* weights

cdef enum:
    SCAN_EDGES = 1024


cdef Graph as_graph(graph, Py_ssize_t start, Py_ssize_t stop) except *:
    """Describe `SparseRows`, which the caller keeps alive, and check that they have these rows."""
    cdef const int64_t[::1] row_starts = graph.row_starts
    cdef const int32_t[::1] columns = graph.columns
    cdef const float[::1] weights = graph.values
    cdef Py_ssize_t n_rows = row_starts.shape[0] - 1
    if not 0 <= start <= stop <= n_rows:
        raise ValueError(f"there are no rows {start} to {stop}")
    if row_starts[n_rows] > min(columns.shape[0], weights.shape[0]):
        raise ValueError("the graph's arrays do not fit together")
    return Graph(&row_starts[0], &columns[0], &weights[0], n_rows)


cdef Edges as_edges(
    int64_t[::1] ends, int32_t[::1] columns, float[::1] weights, Py_ssize_t n_rows
) except *:
    if ends.shape[0] != n_rows:
        raise ValueError(f"expected an end for each of {n_rows} rows")
    if columns is None or weights is None:
        return Edges(&ends[0], NULL, NULL)
    return Edges(&ends[0], &columns[0], &weights[0])


cdef inline void append_edge(
    Edges edges, int64_t* end, Py_ssize_t column, float weight
) noexcept nogil:
    if edges.columns:
        edges.columns[end[0]] = <int32_t>column
        edges.weights[end[0]] = weight
    end[0] += 1


def transpose(graph, Py_ssize_t start, Py_ssize_t stop, ends, columns=None, weights=None):
    """Append the edges that lead to some rows, by their source. A call reads all the columns."""
    cdef Graph edges = as_graph(graph, start, stop)
    cdef Edges result = as_edges(ends, columns, weights, edges.n_rows)
    cdef int64_t[SCAN_EDGES] found
    cdef int64_t entry, last
    cdef int64_t first = 0
    cdef Py_ssize_t i, n_found
    cdef Py_ssize_t row = 0
    with nogil:
        while first < edges.row_starts[edges.n_rows]:
            last = min(first + SCAN_EDGES, edges.row_starts[edges.n_rows])
            n_found = 0
            if has_column_between(edges.columns + first, last - first, start, stop):
                for entry in range(first, last):  # A branch here could not be predicted.
                    found[n_found] = entry
                    n_found += <size_t>(edges.columns[entry] - start) < <size_t>(stop - start)
            for i in range(n_found):
                entry = found[i]
                while edges.row_starts[row + 1] <= entry:
                    row += 1
                if edges.weights[entry] > 0:
                    append_edge(
                        result, result.ends + edges.columns[entry], row, edges.weights[entry]
                    )
            first = last


cdef inline bint has_column_between(
    const int32_t* columns, Py_ssize_t n, int32_t start, int32_t stop
) noexcept nogil:
    """Return whether any column is in a range. The compiler vectorises this loop."""
    cdef int n_found = 0
    cdef Py_ssize_t i
    for i in range(n):
        n_found += (columns[i] >= start) & (columns[i] < stop)
    return n_found > 0


def union(
    graph, transposed, float mix_ratio, float min_weight, Py_ssize_t start, Py_ssize_t stop, ends,
    columns=None, weights=None,
):
    """Append some rows of the symmetric graph: first their own edges, and then the other ones.

    The weights `u` and `v` of an edge's two directions give `mix_ratio (u + v - u v)` plus
    `(1 - mix_ratio) u v`. Only weights above `min_weight` are kept.
    """
    cdef Graph own = as_graph(graph, start, stop)
    cdef Graph incoming = as_graph(transposed, start, stop)
    cdef Edges result = as_edges(ends, columns, weights, own.n_rows)
    # This has the weight of each edge into the current row, until that edge is dealt with.
    cdef float[::1] scratch = np.empty(own.n_rows, np.float32)
    cdef float* reverse = &scratch[0]
    cdef Py_ssize_t row, column
    cdef int64_t entry, end
    cdef float u, v, weight
    with nogil:
        for row in range(start, stop):
            end = result.ends[row]
            for entry in range(own.row_starts[row], own.row_starts[row + 1]):
                reverse[own.columns[entry]] = 0
            for entry in range(incoming.row_starts[row], incoming.row_starts[row + 1]):
                reverse[incoming.columns[entry]] = incoming.weights[entry]
            for entry in range(own.row_starts[row], own.row_starts[row + 1]):
                column = own.columns[entry]
                u = own.weights[entry]
                if u > 0:
                    v = reverse[column]
                    reverse[column] = 0
                    weight = min(mix_ratio * (u + v) + (1 - 2 * mix_ratio) * (u * v), 1)
                    if weight > min_weight:
                        append_edge(result, &end, column, weight)
            end = append_unpaired(incoming, row, reverse, mix_ratio, min_weight, result, end)
            result.ends[row] = end


cdef inline int64_t append_unpaired(
    Graph incoming, Py_ssize_t row, const float* reverse, float mix_ratio, float min_weight,
    Edges result, int64_t end,
) noexcept nogil:
    """Append at `end` the edges into a row whose weights are still in `reverse`.

    Return the new end. About half of the edges are kept, so they are picked without a branch.
    """
    cdef int32_t[SCAN_EDGES] kept
    cdef int64_t entry
    cdef int64_t first = incoming.row_starts[row]
    cdef Py_ssize_t i, n_kept
    while first < incoming.row_starts[row + 1]:
        n_kept = 0
        for entry in range(first, min(first + SCAN_EDGES, incoming.row_starts[row + 1])):
            kept[n_kept] = incoming.columns[entry]
            n_kept += mix_ratio * reverse[incoming.columns[entry]] > min_weight
        for i in range(n_kept):
            append_edge(result, &end, kept[i], mix_ratio * reverse[kept[i]])
        first += SCAN_EDGES
    return end
