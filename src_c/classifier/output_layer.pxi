# Turns a text's mean into the probabilities of the labels, or into the likeliest labels.

cdef enum Loss:  # in the order of `LOSSES` in Python
    SOFTMAX
    HIERARCHICAL
    ONE_VS_ALL

cdef enum:
    SMALL_TREE = 8192  # weights, up to which all nodes cost less than finding a few one by one
    MIN_EXPONENT = -87  # below which `v_exp` does not hold
    # fastText looks a sigmoid up in a table with so many steps a unit, up to this size of logit.
    SIGMOID_STEPS = 32
    MAX_TABLED_LOGIT = 8

cdef double LOG_GUARD = 1e-5  # what fastText adds to a probability before it takes the logarithm

ctypedef struct Branch:
    int32_t node  # an output row, or the complement of a label
    double probability

ctypedef struct OutputWork:  # a thread's memory
    float* logits
    float* probabilities
    Branch* branches  # one for each label
    TopEntry* entries  # two for each label
    Buffer scratch


cdef inline double sigmoid(double logit) noexcept nogil:
    return 1 / (1 + <double>expf(-logit))


cdef inline float tabled_sigmoid(float logit) noexcept nogil:
    """Return the sigmoid as fastText's table has it: 0 or 1 far out, and in steps between."""
    if fabsf(logit) > MAX_TABLED_LOGIT:
        return logit > 0
    cdef int step = <int>((logit + <float>MAX_TABLED_LOGIT) * <float>SIGMOID_STEPS)
    return sigmoid(<double>step / <double>SIGMOID_STEPS - <double>MAX_TABLED_LOGIT)


cdef int compare_entries(const void* a, const void* b) noexcept nogil:
    return ((<TopEntry*>a)[0] > (<TopEntry*>b)[0]) - ((<TopEntry*>a)[0] < (<TopEntry*>b)[0])


cdef int refuse_weights() except -1 nogil:
    with gil:
        raise ValueError("this classifier's weights are damaged: they give NaN or infinity")


@cython.final
cdef class OutputLayer:
    """A linear layer with no bias, and a loss.

    `weights` is `(n_labels, dim)`, or the diagonal of such a matrix. For the hierarchical loss,
    `children[row]` holds the two branches of a node: an earlier row, or the complement of a label.
    """

    cdef Py_ssize_t n_labels, dim
    cdef Loss loss
    cdef bint rounds_like_fasttext, is_diagonal
    cdef bint is_lazy  # whether a node of the tree is worked out only once it is reached
    cdef const float[::1] diagonal
    cdef object weights  # keeps `matrix` alive
    cdef Matrix matrix  # transposed unless `is_lazy`
    cdef const int32_t[::1] all_rows
    cdef const int32_t[:, ::1] children

    def __cinit__(self, weights, Loss loss, bint rounds_like_fasttext, children):
        self.n_labels = len(weights)
        self.dim = weights.shape[weights.ndim - 1]
        self.loss = loss
        self.rounds_like_fasttext = rounds_like_fasttext
        self.is_diagonal = weights.ndim == 1
        self.is_lazy = loss == HIERARCHICAL and weights.size > SMALL_TREE
        if not self.n_labels:
            raise ValueError("there are no labels")
        if self.is_diagonal:
            self.diagonal = weights
        else:
            arranged = weights if self.is_lazy else weights.T
            self.weights = aligned_zeros(arranged.shape, np.float32)
            self.weights[:] = arranged
            self.matrix = as_matrix(self.weights)
            self.all_rows = np.arange(self.dim, dtype=np.int32)
        if loss == HIERARCHICAL:
            nodes = np.arange(-self.n_labels, self.n_labels - 2) if len(children) else []
            if children.shape != (self.n_labels - 1, 2) or not (
                np.array_equal(np.sort(children, axis=None), nodes)
                and (children.max(axis=1) < np.arange(len(children))).all()
            ):
                raise ValueError("the tree is damaged")
            self.children = children

    cdef OutputWork new_work(self, list owner) except *:
        cdef Py_ssize_t row_bytes = vector_width(self.n_labels) * sizeof(float)
        return OutputWork(
            <float*>allocate(owner, row_bytes),
            <float*>allocate(owner, row_bytes),
            <Branch*>allocate(owner, self.n_labels * sizeof(Branch)),
            <TopEntry*>allocate(owner, roomy_capacity(self.n_labels) * sizeof(TopEntry)),
            Buffer(NULL, 0, 0),
        )

    cdef inline float find_logit(self, const float* mean, Py_ssize_t row) except? -1 nogil:
        """Return one logit, where `is_lazy`. `mean` is padded with zeros."""
        cdef Py_ssize_t column
        cdef vfloat products = v_zero()
        cdef float logit
        if self.is_diagonal:
            logit = self.diagonal[row] * mean[row]
        else:
            for column from 0 <= column < self.dim by LANES:
                products += load(&self.matrix, row, column) * v_load(mean + column)
            logit = v_sum(products)
        return logit if isfinite(logit) else refuse_weights()

    cdef inline int branch_out(
        self, const float* mean, const OutputWork* work, Branch parent, Branch* two
    ) except -1 nogil:
        """Write the two branches of a node."""
        cdef double right, guard = LOG_GUARD * self.rounds_like_fasttext
        if self.is_lazy:
            right = sigmoid(self.find_logit(mean, parent.node))
        else:
            right = work.probabilities[parent.node]
        two[0] = Branch(self.children[parent.node, 0], parent.probability * (1 - right + guard))
        two[1] = Branch(self.children[parent.node, 1], parent.probability * (right + guard))
        return 0

    cdef int activate(self, const float* mean, OutputWork* work) except -1 nogil:
        """Fill in the logits, and the probability of each label or node, unless `is_lazy`."""
        cdef Py_ssize_t i
        cdef vfloat exponents, limit = v_fill(-MIN_EXPONENT)
        if self.is_lazy:
            return 0
        self.find_logits(mean, work)
        if self.loss == SOFTMAX:
            self.find_softmax(work)
        elif self.loss == ONE_VS_ALL and self.rounds_like_fasttext:
            for i in range(self.n_labels):
                work.probabilities[i] = tabled_sigmoid(work.logits[i])
        else:
            for i from 0 <= i < self.n_labels by LANES:
                exponents = v_at_least(v_at_most(-v_load(work.logits + i), limit), -limit)
                v_store(work.probabilities + i, v_fill(1) / (v_fill(1) + v_exp(exponents)))
        return 0

    cdef int find_logits(self, const float* mean, OutputWork* work) except -1 nogil:
        cdef Py_ssize_t i
        cdef const double* sums
        cdef int are_finite = True
        cdef float* logits = work.logits
        if self.is_diagonal:
            for i in range(self.n_labels):
                logits[i] = self.diagonal[i] * mean[i]
        else:
            sums = sum_rows(
                &self.matrix, Terms(&self.all_rows[0], mean, self.dim, 0, 1), &work.scratch
            )
            for i in range(self.n_labels):
                logits[i] = sums[i]
        for i in range(self.n_labels):
            are_finite &= fabsf(logits[i]) <= FLT_MAX
        return 0 if are_finite else refuse_weights()

    cdef void find_softmax(self, OutputWork* work) noexcept nogil:
        """Fill in the probabilities from the logits."""
        cdef Py_ssize_t i, n = self.n_labels
        cdef vfloat weights, highest = v_fill(work.logits[0]), totals = v_zero()
        for i from 0 <= i < n by LANES:
            weights = v_select(first_lanes(n - i), v_load(work.logits + i), highest)
            highest = v_at_least(highest, weights)
        highest = v_fill(v_max(highest))
        for i from 0 <= i < n by LANES:
            weights = v_at_most(v_load(work.logits + i) - highest, v_zero())
            weights = v_exp(v_at_least(weights, v_fill(MIN_EXPONENT)))
            totals += v_select(first_lanes(n - i), weights, v_zero())
            v_store(work.probabilities + i, weights)
        totals = v_fill(v_sum(totals))
        for i from 0 <= i < n by LANES:
            v_store(work.probabilities + i, v_load(work.probabilities + i) / totals)

    cdef int write_probabilities(
        self, const float* mean, OutputWork* work, float* probabilities
    ) except -1 nogil:
        cdef Py_ssize_t i, row, root = self.n_labels - 2
        cdef Branch[2] two
        self.activate(mean, work)
        if self.loss != HIERARCHICAL:
            memcpy(probabilities, work.probabilities, self.n_labels * sizeof(float))
            return 0
        probabilities[0] = 1  # A lone label has no tree.
        work.branches[max(root, 0)] = Branch(root, 1)
        for row in range(root, -1, -1):
            self.branch_out(mean, work, work.branches[row], two)
            for i in range(2):
                if two[i].node < 0:
                    probabilities[~two[i].node] = min(two[i].probability, 1)
                else:
                    work.branches[two[i].node] = two[i]
        return 0

    cdef int search_tree(
        self, const float* mean, float threshold, OutputWork* work, TopK* top
    ) except -1 nogil:
        """Offer the labels that may be among the best, taking the likelier branch first."""
        cdef Branch* stack = work.branches
        cdef Py_ssize_t size = 1
        cdef Branch[2] two
        cdef Branch branch
        cdef int32_t swap  # exchanges the two nodes, with no branch, if the second is likelier
        stack[0] = Branch(self.n_labels - 2, 1)  # For a lone label, this is its complement.
        while size:
            size -= 1
            branch = stack[size]
            while branch.node >= 0 and <float>branch.probability >= max(threshold, top.threshold):
                self.branch_out(mean, work, branch, two)
                swap = (two[0].node ^ two[1].node) & -(two[1].probability > two[0].probability)
                branch = Branch(two[0].node ^ swap, max(two[0].probability, two[1].probability))
                stack[size].node = two[1].node ^ swap
                stack[size].probability = min(two[0].probability, two[1].probability)
                size += 1
            if branch.node < 0 and <float>branch.probability >= max(threshold, top.threshold):
                topk_push(top, branch.probability, ~branch.node)
        return 0

    cdef int write_top_k(
        self, const float* mean, Py_ssize_t k, float threshold, OutputWork* work, int32_t* labels,
        float* probabilities,
    ) except -1 nogil:
        """Write the `k` likeliest labels, where `1 <= k <= n_labels`, and -1 below `threshold`.

        The flat losses rank by logit, which still differs where probabilities round to 0 or 1.
        """
        cdef TopK top
        cdef Py_ssize_t i
        cdef float probability
        self.activate(mean, work)
        topk_init(&top, k, work.entries, tight_capacity(k))
        if self.loss == HIERARCHICAL:
            self.search_tree(mean, threshold, work, &top)
        else:
            topk_push_array(&top, work.logits, self.n_labels)
        if top.capacity > k:
            topk_finish(&top, work.entries)
            qsort(work.entries, k, sizeof(TopEntry), compare_entries)
        for i in range(k):
            labels[i] = <int32_t>work.entries[i]
            if self.loss == HIERARCHICAL:
                probability = min(entry_score(work.entries[i]), 1)
            else:
                probability = work.probabilities[labels[i]]
            if probability < threshold or labels[i] < 0:
                labels[i] = -1
                probability = 0
            probabilities[i] = probability
        return 0
