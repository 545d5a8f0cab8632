// What the output of CuPy's transpiler expects from CUDA and from CuPy's headers. Follows threads.h.

#define __global__ static
#define __device__
#define __forceinline__ inline

namespace emu {

// A float whose subnormals read as zero. The CPU's own flush mode would flush doubles too.
struct f32 {
  float bits;
  f32() = default;
  template <class T> f32(T x) : bits((float)x) {}
  operator float() const { return __builtin_fabsf(bits) < __FLT_MIN__ ? __builtin_copysignf(0, bits) : bits; }
  f32 operator-() const { return -float(*this); }
};

template <class A, class B> struct BothF32 {};
template <> struct BothF32<f32, f32> { typedef f32 type; };
#define EMU(op) \
  template <class A, class B> typename BothF32<A, B>::type operator op(A a, B b) { return float(a) op float(b); }
EMU(+) EMU(-) EMU(*) EMU(/)
#undef EMU

struct float16 {
  _Float16 bits;
  template <class T> void operator=(T x) { bits = (_Float16)(float)x; }
  operator float() const { return (float)bits; }
};

template <class T> constexpr bool is_float = __is_same(T, f32) || __is_same(T, double) || __is_same(T, float16);

// A device saturates where a float does not fit the integer type.
template <class To, class From> To to_integer(From x) {
  if constexpr (!is_float<From>) return (To)x;
  else if constexpr (sizeof(To) < 4) return (To)to_integer<int>(x);
  else {
    const To top_bit = To(1) << (8 * sizeof(To) - 1), low = To(-1) < 0 ? top_bit : 0, high = ~low;
    double v = x;
    if (v != v) return sizeof(To) == 8 || sizeof(From) == 8 ? top_bit : 0;
    return v <= (double)low ? low : v >= (double)high ? high : (To)v;
  }
}

struct Index {
  long value;
  int line;
  template <class T> Index(T value, int line = __builtin_LINE()) : value(value), line(line) {}
  long below(long size) const {
    if ((u64)value >= (u64)size) fault("index %ld is out of bounds for size %ld", value, size, line);
    return value;
  }
};

template <class T> struct Pointer {
  T* base;
  long size, offset;
  T& operator[](Index i) const { i.value += offset; return base[i.below(size)]; }
  Pointer operator+(long n) const { return {base, size, offset + n}; }
  Pointer operator-(long n) const { return {base, size, offset - n}; }
  long operator-(Pointer other) const { return offset - other.offset; }
  friend Pointer operator+(long n, Pointer p) { return p + n; }
};

template <class T> Pointer<T> shared(long start, long bytes) {
  return {(T*)((char*)shared_memory + start), bytes / (long)sizeof(T), 0};
}

template <class T> T shuffle(unsigned mask, T value, int source, int line) {
  u64 bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = exchange(mask, bits, source, line);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace emu

using emu::float16;

namespace STD {
template <class... T> struct tuple {};
template <class H, class... T> struct tuple<H, T...> {
  H head;
  tuple<T...> tail;
  template <class... U> operator tuple<U...>() const { return {head, tail}; }
};
template <class A, class B> using pair = tuple<A, B>;
inline tuple<> make_tuple() { return {}; }
template <class H, class... T> tuple<H, T...> make_tuple(H h, T... t) { return {h, make_tuple(t...)}; }
template <class A, class B> pair<A, B> make_pair(A a, B b) { return make_tuple(a, b); }
template <int i, class T> auto get(const T& t) {
  if constexpr (i == 0) return t.head; else return get<i - 1>(t.tail);
}
template <int n, class... T> auto from_array(const long* values, T... tail) {
  if constexpr (n == 0) return make_tuple(tail...); else return from_array<n - 1>(values, values[n - 1], tail...);
}
}  // namespace STD

template <int n> struct Dim {};

// `layout` is the shape followed by the strides in bytes, as kernels.py packs them.
template <class T, int ndim, bool contiguous, bool small> struct CArray {
  char* data;
  const long *extents, *steps;
  static CArray unpack(void* packed) {
    long* layout = (long*)packed + 1;
    return {*(char**)packed, layout, layout + ndim};
  }
  long size() const { long n = 1; for (int d = 0; d < ndim; d++) n *= extents[d]; return n; }
  const long* shape() const { return extents; }
  auto get_shape() const { return STD::from_array<ndim>(extents); }
  auto get_strides() const { return STD::from_array<ndim>(steps); }
  CArray<T, ndim - 1, contiguous, small> _slicing(emu::Index i) const {
    return {data + i.below(extents[0]) * steps[0], extents + 1, steps + 1};
  }
  template <class I, int n> auto _slicing(const I& i, Dim<n>, int line = __builtin_LINE()) const {
    if constexpr (n == 0) return *this;
    else return _slicing(emu::Index(i.head, line))._slicing(i.tail, Dim<n - 1>(), line);
  }
  template <class I> T& _indexing(const I& i, int line = __builtin_LINE()) const {
    return *(T*)_slicing(i, Dim<ndim>(), line).data;
  }
  T& operator[](emu::Index i) const { if constexpr (ndim == 0) return *(T*)data; else return *(T*)_slicing(i).data; }
};

// Barriers and shuffles.

inline unsigned LaneId() { return emu::lane(); }
inline void __syncthreads(int line = __builtin_LINE()) { emu::self->line = line; emu::yield(emu::AT_BARRIER); }
inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) { emu::exchange(mask, 0, 0, line); }
#define EMU(name, source, allowed) \
  template <class T> T name(unsigned mask, T value, int n, int width, int line = __builtin_LINE()) { \
    int lane = emu::lane(), first = lane & -width, from = source; \
    return emu::shuffle(mask, value, allowed ? from : lane, line); \
  }
EMU(__shfl_sync, first + (n & (width - 1)), true)
EMU(__shfl_up_sync, lane - (n & 31), from >= first)
EMU(__shfl_down_sync, lane + (n & 31), from < first + width)
EMU(__shfl_xor_sync, lane ^ (n & 31), from < first + width)
#undef EMU

// Atomics: threads never run at the same time.

#define EMU(name, result) \
  template <class T, class V> T name(T* p, V value) { T old = *p, v; v = value; *p = result; return old; }
EMU(atomicAdd, old + v) EMU(atomicSub, old - v) EMU(atomicExch, v)
EMU(atomicMin, v < old ? v : old) EMU(atomicMax, v > old ? v : old)
EMU(atomicInc, old >= v ? 0 : old + 1) EMU(atomicDec, old == 0 || old > v ? v : old - 1)
EMU(atomicAnd, old & v) EMU(atomicOr, old | v) EMU(atomicXor, old ^ v)
#undef EMU
template <class T, class V> T atomicCAS(T* p, V expected, V v) { T old = *p; if (old == expected) *p = v; return old; }

// Mathematics, worked in double and rounded to the type of the argument.

#define EMU(name) template <class T> auto name(T x) { return decltype(x + x)(__builtin_##name((double)x)); }
EMU(fabs) EMU(floor) EMU(ceil) EMU(trunc) EMU(rint) EMU(round) EMU(sqrt) EMU(cbrt) EMU(exp) EMU(exp2) EMU(expm1)
EMU(log) EMU(log2) EMU(log10) EMU(log1p) EMU(sin) EMU(cos) EMU(tan) EMU(asin) EMU(acos) EMU(atan) EMU(tanh)
#undef EMU
#define EMU(name) \
  template <class A, class B> auto name(A a, B b) { return decltype(a + b)(__builtin_##name((double)a, (double)b)); }
EMU(pow) EMU(fmin) EMU(fmax) EMU(fmod) EMU(copysign) EMU(hypot) EMU(atan2)
#undef EMU
#define EMU(name) template <class T> bool name(T x) { return __builtin_##name((double)x); }
EMU(isnan) EMU(isinf) EMU(isfinite) EMU(signbit)
#undef EMU
template <class A, class B> auto min(A a, B b) { decltype(a + b) x = a, y = b; return y < x || x != x ? y : x; }
template <class A, class B> auto max(A a, B b) { decltype(a + b) x = a, y = b; return y > x || x != x ? y : x; }
template <class A, class B> auto _floor_divide(A a, B b) -> decltype(a + b) {
  if constexpr (emu::is_float<decltype(a + b)>) return floor(a / b);
  else if (b == 0) return 0;
  else if (b < 0 && b == B(-1)) return -a;
  else return a / b - ((a < 0) != (b < 0) && a % b != 0);
}

#define fabsf fabs
#define powf pow
#define nan(text) __builtin_nan(text)
#define nanf(text) emu::f32(__builtin_nanf(text))
#define NAN nanf("")
#define CUDART_INF __builtin_inf()
#define CUDART_INF_F emu::f32(__builtin_inff())
#define float emu::f32
