from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.emulator import KernelFault, compile_report

pytestmark = pytest.mark.filterwarnings("ignore:cupyx.jit.rawkernel is experimental")
ALL_LANES = 0xFFFFFFFF


@pytest.fixture
def copy(jit):
    @jit.rawkernel()
    def copy(x, out):
        out[jit.grid(1)] = x[jit.grid(1)]

    return copy


@pytest.mark.parametrize("dtype", "?bBhHiIlLefd")
def test_every_dtype_in_a_strided_array(cp, jit, dtype):
    @jit.rawkernel(device=True)
    def clamp(value, top):
        return min(max(cp.abs(np.float64(value)), 1.0), top)

    @jit.rawkernel()
    def kernel(x, top, same, out):
        i, j = jit.grid(2)
        for k in jit.range(3, unroll=True):
            same[i, j, k] = x[i, j][k]
            out[i][j, k] = clamp(x[i, j, k], top) + x.shape[1]

    x = np.random.default_rng(0).integers(0, 9, (3, 8, 6)).astype(dtype)
    same, out = cp.empty((6, 4, 3), dtype), cp.empty((6, 4, 3))
    kernel((2, 2), (3, 2), (cp.asarray(x).T[:, ::2], np.float64(5), same, out))
    assert_array_equal(same.get(), x.T[:, ::2])
    assert_array_equal(out.get(), np.clip(x.T[:, ::2].astype(float), 1, 5) + 4)


def test_barriers_shuffles_and_both_kinds_of_shared_memory(cp, jit, machine):
    @jit.rawkernel()
    def row_sums(x, out):
        staged = jit.shared_memory(np.float64, None)
        partial = jit.shared_memory(np.float64, 4)
        t = np.int32(jit.threadIdx.x)
        staged[t] = x[jit.blockIdx.x, t]
        jit.syncthreads()
        total = staged[127 - t]
        for step in range(5):
            total += jit.shfl_down_sync(ALL_LANES, total, np.uint32(16 >> step))
        if jit.laneid() == 0:
            partial[t // 32] = total
        jit.syncthreads()
        if t == 0:
            out[jit.blockIdx.x] = partial[0] + partial[1] + partial[2] + partial[3]

    x = np.random.default_rng(0).normal(size=(50, 128))
    out = cp.empty(50)
    row_sums[50, 128](cp.asarray(x), out, shared_mem=1024)
    assert_allclose(out.get(), x.sum(axis=1))
    with pytest.raises(KernelFault, match="index 127 is out of bounds for size 127"):
        row_sums[50, 128](cp.asarray(x), out, shared_mem=1016)

    (specialisation,) = machine.specialisations
    for arch in ("sm_80", "sm_90"):
        report = compile_report(specialisation, arch)
        assert (report.spills, report.stack_frame, report.shared_memory) == (0, 0, 32)
        assert 0 < report.registers < 64
        assert report.cubin.startswith(b"\x7fELF")


def test_each_shuffle_reads_the_right_lane(cp, jit):
    @jit.rawkernel()
    def kernel(out):
        t = np.int32(jit.threadIdx.x + 16 * jit.threadIdx.y)
        out[0, t] = jit.shfl_sync(ALL_LANES, t, 3, width=8)
        out[1, t] = jit.shfl_up_sync(ALL_LANES, t, 2)
        jit.syncwarp()
        out[2, t] = jit.shfl_down_sync(ALL_LANES, t, 2, width=16)
        out[3, t] = jit.shfl_xor_sync(ALL_LANES, t, 5)

    out, t = cp.empty((4, 64), np.int32), np.arange(64)
    kernel((1,), (16, 4), (out,))
    expected = [t // 8 * 8 + 3, np.where(t % 32 < 2, t, t - 2), np.where(t % 16 > 13, t, t + 2), t ^ 5]
    assert_array_equal(out.get(), expected)


def test_atomics_from_several_python_threads(cp, jit, machine):
    @jit.rawkernel()
    def histogram(x, counts, top):
        local = jit.shared_memory(np.int32, 32)
        local[jit.threadIdx.x] = 0
        jit.syncthreads()
        jit.atomic_add(local, x[jit.grid(1)], 1)
        jit.atomic_max(top, 0, x[jit.grid(1)])
        jit.syncthreads()
        jit.atomic_add(counts, jit.threadIdx.x, local[jit.threadIdx.x])

    def check(seed):
        x = np.random.default_rng(seed).integers(0, 20 + seed, 6400, np.int32)
        counts, top = cp.zeros(32, np.int32), cp.zeros(1, np.int32)
        histogram[200, 32](cp.asarray(x), counts, top)
        assert_array_equal(counts.get(), np.bincount(x, minlength=32))
        assert top.item() == x.max()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(8)))
    assert machine.launches == 8


def test_a_missing_barrier_reads_poison(cp, jit):
    @jit.rawkernel()
    def kernel(out):
        staged = jit.shared_memory(np.float32, 64)
        staged[jit.threadIdx.x] = 1.0
        out[jit.blockIdx.x, jit.threadIdx.x] = staged[0]

    out = cp.zeros((2, 64), np.float32)
    kernel[2, 64](out)
    assert np.isnan(out.get()).any()


def test_divergent_barriers_are_caught(jit):
    @jit.rawkernel()
    def two_barriers():
        if jit.threadIdx.x < 5:
            jit.syncthreads()
        else:
            jit.syncthreads()

    @jit.rawkernel()
    def half_a_warp():
        if jit.threadIdx.x < 16:
            jit.syncwarp()
        jit.syncthreads()

    with pytest.raises(KernelFault, match="different barriers"):
        two_barriers[1, 32]()
    with pytest.raises(KernelFault, match="never come"):
        half_a_warp[1, 32]()


def test_a_write_out_of_bounds_is_caught_before_it_happens(cp, copy):
    whole = cp.zeros(8)
    with pytest.raises(KernelFault, match=r"copy: index 7 .* size 7, in thread \(7, 0, 0\).* at: out\["):
        copy[1, 8](cp.ones(8), whole[:7])
    assert whole[7].item() == 0


def test_only_float32_subnormals_are_flushed_and_casts_saturate(cp, jit):
    @jit.rawkernel()
    def kernel(x, positive, whole):
        i = jit.grid(1)
        value = x[i] if i < 9 else -x[i] * 2.0
        positive[i] = value > 0
        whole[i] = np.int32(value)

    for dtype, kept in ((np.float32, False), (np.float64, True)):
        x = cp.asarray([np.finfo(dtype).smallest_subnormal, np.inf, -1e20, 2.7], dtype)
        positive, whole = cp.empty(4, bool), cp.empty(4, np.int64)
        kernel[1, 4](x, positive, whole)
        assert positive.tolist() == [kept, True, False, True]
        assert whole.tolist() == [0, 2**31 - 1, -(2**31), 2]


@pytest.mark.parametrize(
    ("grid", "block", "shared", "message"),
    [
        ((0,), (1,), 0, "empty"),
        ((1, 65536), (1,), 0, "larger"),
        ((1,), (64, 32), 0, "1024 threads"),
        ((1,), (1,), 48 * 1024 + 1, "shared memory"),
    ],
)
def test_launch_limits(cp, copy, grid, block, shared, message):
    with pytest.raises(ValueError, match=message):
        copy(grid, block, (cp.ones(1), cp.ones(1)), shared_mem=shared)


def test_arguments_must_be_on_the_current_device(cp, copy, machine):
    machine.device_count = 2
    x = cp.ones(1)
    with pytest.raises(TypeError, match="not supported"):
        copy[1, 1](np.ones(1), x)
    with cp.cuda.Device(1), pytest.raises(ValueError, match="current device"):
        copy[1, 1](x, x)


def test_a_planted_spill_is_reported(cp, jit, machine):
    def nest(inner):
        # Each level keeps eight doubles alive across the levels inside it.
        @jit.rawkernel(device=True)
        def level(x, i):
            a, b, c, d = x[i], x[i + 1], x[i + 2], x[i + 3]
            e, f, g, h = x[i + 4], x[i + 5], x[i + 6], x[i + 7]
            r = inner(x, i + 8)
            return (((r * a + b) * c + d) * e + f) * g + h

        return level

    @jit.rawkernel(device=True)
    def chain(x, i):
        x[i] = 0.0
        jit.syncthreads()
        return x[i + 1]

    for _ in range(18):
        chain = nest(chain)

    @jit.rawkernel()
    def hungry(x):
        x[0] = chain(x, np.int32(jit.threadIdx.x))

    hungry[1, 1](cp.ones(200))
    assert compile_report(*machine.specialisations, "sm_90").spills > 0
