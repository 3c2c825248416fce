// Stands for CUB's warp and block reductions and scans, and the loads and stores around them. CUB's own are inline PTX.
#pragma once

#include "shapejit/common/emulator/library/team.hpp"

#define CUB_VERSION 300000
#define CUB_MAJOR_VERSION 3
#define CUB_MINOR_VERSION 0

namespace cub {

// clang-format off
enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };
enum BlockLoadAlgorithm { BLOCK_LOAD_DIRECT, BLOCK_LOAD_STRIPED, BLOCK_LOAD_VECTORIZE, BLOCK_LOAD_TRANSPOSE,
                          BLOCK_LOAD_WARP_TRANSPOSE, BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED };
enum BlockStoreAlgorithm { BLOCK_STORE_DIRECT, BLOCK_STORE_STRIPED, BLOCK_STORE_VECTORIZE, BLOCK_STORE_TRANSPOSE,
                           BLOCK_STORE_WARP_TRANSPOSE, BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED };

struct Sum { template <class A, class B> auto operator()(const A& a, const B& b) const { return a + b; } };
struct Max { template <class T> T operator()(const T& a, const T& b) const { return a < b ? b : a; } };
struct Min { template <class T> T operator()(const T& a, const T& b) const { return b < a ? b : a; } };
// clang-format on

template <class K, class V>
struct KeyValuePair {
  using Key = K;
  using Value = V;

  KeyValuePair() = default;
  KeyValuePair(const K& its_key, const V& its_value) : key(its_key), value(its_value) {}

  K key;
  V value;
};

struct ArgMax {
  template <class Pair>
  Pair operator()(const Pair& a, const Pair& b) const {
    return b.value > a.value || (a.value == b.value && b.key < a.key) ? b : a;
  }
};

struct ArgMin {
  template <class Pair>
  Pair operator()(const Pair& a, const Pair& b) const {
    return b.value < a.value || (a.value == b.value && b.key < a.key) ? b : a;
  }
};

namespace detail {

using namespace shapejit::emulator;

// The threads meet through the emulator, so the storage is only there to be declared.
template <int Threads, bool WholeBlock>
struct Collective {
  struct TempStorage {};

  Collective() = default;
  explicit Collective(TempStorage&) {}

  static Team team() {
    if constexpr (WholeBlock) {
      if (count_of(blockDim) < Threads)
        fail(Failure::fault, "uses a CUB class for %d threads in a block of %u", Threads, count_of(blockDim));
      return {0, 0, Threads};
    } else {
      // Only warps of a power of two lie side by side.
      return (Threads & (Threads - 1)) == 0 ? Team::of_size(Threads) : Team::of_lanes((1ULL << Threads) - 1);
    }
  }
};

template <class T, int Items, class Combine>
T fold(const T (&items)[Items], Combine combine) {
  T result = items[0];
  for (int i = 1; i < Items; ++i) result = combine(result, items[i]);
  return result;
}

// As in CUB, only the first thread gets the result. The others get their input back.
template <class T, int Threads, bool WholeBlock>
struct Reduction : Collective<Threads, WholeBlock> {
  using Collective<Threads, WholeBlock>::Collective;

  template <class Combine>
  T Reduce(T input, Combine combine, int valid = Threads) {
    const Team team = this->team();
    const T total = team.scan(input, combine, valid).total;
    return team.rank() == 0 ? total : input;
  }
  template <int Items, class Combine>
  T Reduce(const T (&items)[Items], Combine combine) {
    return Reduce(fold(items, combine), combine);
  }

  T Sum(T input, int valid = Threads) { return Reduce(input, cub::Sum(), valid); }
  template <int Items>
  T Sum(const T (&items)[Items]) {
    return Reduce(items, cub::Sum());
  }
};

template <class T>
inline constexpr bool is_array = false;
template <class T, unsigned long Items>
inline constexpr bool is_array<T[Items]> = true;

template <class F, class T>
concept Callback = requires(F callback, T total) { callback(total); };
template <class F, class T>
concept Binary = requires(F combine, T value) { combine(value, value); };

// A thread's input and output are each a T or an array of them. After them may come an initial value, then the
// operator, then a place for the total or a callback that turns the total into a prefix.
template <class T, int Threads, bool WholeBlock>
struct Scans : Collective<Threads, WholeBlock> {
  using Collective<Threads, WholeBlock>::Collective;

#define SHAPEJIT_SCANS(name, inclusive)                                                      \
  template <class In, class Out, Binary<T> Combine, class... Last>                           \
  void name##Scan(const In& input, Out& output, Combine combine, Last&... last) {            \
    run(inclusive, input, output, nullptr, combine, last...);                                \
  }                                                                                          \
  template <class In, class Out, Binary<T> Combine, class... Last>                           \
  void name##Scan(const In& input, Out& output, T initial, Combine combine, Last&... last) { \
    run(inclusive, input, output, &initial, combine, last...);                               \
  }                                                                                          \
  template <class In, class Out, class... Last>                                              \
  void name##Sum(const In& input, Out& output, Last&... last) {                              \
    const T zero{};                                                                          \
    run(inclusive, input, output, inclusive ? nullptr : &zero, Sum(), last...);              \
  }
  SHAPEJIT_SCANS(Inclusive, true)
  SHAPEJIT_SCANS(Exclusive, false)
#undef SHAPEJIT_SCANS

 private:
  template <class In, class Out, class Combine, class... Last>
  void run(bool inclusive, const In& input, Out& output, const T* initial, Combine combine, Last&... last) {
    if constexpr (!is_array<Out>) {
      T items[1]{T(input)};
      run(inclusive, items, items, initial, combine, last...);
      output = items[0];
    } else {
      const Team team = this->team();
      const Scanned<T> scanned = team.scan(fold(input, combine), combine);
      T prefix = initial != nullptr ? *initial : scanned.before;
      bool begun = initial != nullptr;
      (finish(team, scanned.total, last, prefix, begun), ...);
      if (team.rank() != 0) prefix = begun ? T(combine(prefix, scanned.before)) : scanned.before;
      begun = begun || team.rank() != 0;
      for (size_t i = 0; i < sizeof(Out) / sizeof(T); ++i, begun = true) {
        const T through = begun ? T(combine(prefix, input[i])) : input[i];
        output[i] = inclusive ? through : prefix;
        prefix = through;
      }
    }
  }

  static void finish(const Team&, const T& total, T& place, T&, bool&) { place = total; }

  // The first warp calls it, and the first lane's answer counts.
  template <Callback<T> F>
  static void finish(const Team& team, const T& total, F& callback, T& prefix, bool& begun) {
    if (team.rank() < warpSize) prefix = callback(total);
    prefix = team.take(prefix, 0);
    begun = true;
  }
};

// Where a thread's item lies in the block's tile. The algorithms that transpose wait for their threads, as CUB's do.
template <int Threads, int Items, int Algorithm>
struct Tile : Collective<Threads, true> {
  using Collective<Threads, true>::Collective;

  static int place(int item) {
    return Algorithm == BLOCK_LOAD_STRIPED ? item * Threads + rank_in_block() : rank_in_block() * Items + item;
  }

  static void exchange() {
    if (Algorithm == BLOCK_LOAD_WARP_TRANSPOSE)
      __syncwarp();
    else if (Algorithm >= BLOCK_LOAD_TRANSPOSE)
      __syncthreads();
  }
};

}  // namespace detail

template <class T, int X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Y = 1, int Z = 1, int = 0>
struct BlockReduce : detail::Reduction<T, X * Y * Z, true> {
  using detail::Reduction<T, X * Y * Z, true>::Reduction;
};

template <class T, int X, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int Y = 1, int Z = 1, int = 0>
struct BlockScan : detail::Scans<T, X * Y * Z, true> {
  using detail::Scans<T, X * Y * Z, true>::Scans;
};

template <class T, int Lanes = warpSize, int = 0>
struct WarpReduce : detail::Reduction<T, Lanes, false> {
  using detail::Reduction<T, Lanes, false>::Reduction;

  T Max(T input, int valid = Lanes) { return this->Reduce(input, cub::Max(), valid); }
  T Min(T input, int valid = Lanes) { return this->Reduce(input, cub::Min(), valid); }

  template <class Combine>
  T HeadSegmentedReduce(T input, bool head, Combine combine) {
    const T total = this->team().scan(input, combine, Lanes, head).total;
    return head || this->team().rank() == 0 ? total : input;
  }
  template <class Combine>
  T TailSegmentedReduce(T input, bool tail, Combine combine) {
    return HeadSegmentedReduce(input, this->team().take(tail, this->team().rank() - 1), combine);
  }
  T HeadSegmentedSum(T input, bool head) { return HeadSegmentedReduce(input, head, cub::Sum()); }
  T TailSegmentedSum(T input, bool tail) { return TailSegmentedReduce(input, tail, cub::Sum()); }
};

template <class T, int Lanes = warpSize, int = 0>
struct WarpScan : detail::Scans<T, Lanes, false> {
  using Base = detail::Scans<T, Lanes, false>;
  using Base::Base;

  template <class... Rest>
  void Scan(T input, T& inclusive, T& exclusive, Rest... rest) {
    this->InclusiveScan(input, inclusive, rest...);
    this->ExclusiveScan(input, exclusive, rest...);
  }
  T Broadcast(T input, unsigned lane) { return this->team().take(input, lane); }
};

template <class T, int X, int Items, BlockLoadAlgorithm Algorithm = BLOCK_LOAD_DIRECT, int Y = 1, int Z = 1, int = 0>
struct BlockLoad : detail::Tile<X * Y * Z, Items, Algorithm> {
  using detail::Tile<X * Y * Z, Items, Algorithm>::Tile;

  template <class Iterator, class... Padding>
  void Load(Iterator from, T (&items)[Items], int valid = X * Y * Z * Items, Padding... padding) {
    for (int i = 0; i < Items; ++i) {
      ((items[i] = padding), ...);
      if (this->place(i) < valid) items[i] = from[this->place(i)];
    }
    this->exchange();
  }
};

template <class T, int X, int Items, BlockStoreAlgorithm Algorithm = BLOCK_STORE_DIRECT, int Y = 1, int Z = 1, int = 0>
struct BlockStore : detail::Tile<X * Y * Z, Items, Algorithm> {
  using detail::Tile<X * Y * Z, Items, Algorithm>::Tile;

  template <class Iterator>
  void Store(Iterator to, T (&items)[Items], int valid = X * Y * Z * Items) {
    this->exchange();
    for (int i = 0; i < Items; ++i) {
      if (this->place(i) < valid) to[this->place(i)] = items[i];
    }
  }
};

}  // namespace cub
