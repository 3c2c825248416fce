// Activations of any layout in shared memory, with a row for each channel. A block of kPanelThreads loads them.
//
// Constants: T.
#pragma once

#include "shapejit/common/async.cuh"
#include "shapejit/hyena_conv_backward/parameters.cuh"

namespace shapejit::backward {

using Packed = Pack<T, kChunkElements<T>>;

// What a panel shows. Only its first `channels` rows, from sample `begin` up to `end`, are read; the rest are zeros.
struct Cutout {
  u32 batch, channel;
  int channels;
  int time;  // of its first sample
  int begin, end;
};

template <int Channels, int Samples>
class Panel {
 public:
  static constexpr int kLanes = kPanelThreads / Channels;  // threads for each row
  static constexpr int kChunks = Samples / kChunkElements<T>;

  template <class Unit>
  __device__ __forceinline__ Unit* row(int channel) {
    return reinterpret_cast<Unit*>(words_ + channel * kWords + channel / kChunkElements<T> * kSkew);
  }

  // They have arrived after await_panels().
  __device__ __forceinline__ void load(const Activations& from, const Cutout& cutout) {
    const Rows& rows = from.rows;
    if (rows.data == nullptr) return;
    const Source source{cutout, rows.channel_stride, rows.time_stride,
                        reinterpret_cast<u64>(address_in<T>(rows, cutout.batch, cutout.channel, 0))};
    if (from.access == Access::time_chunks) {
      copy_rows(source);
    } else if (from.access == Access::channel_chunks) {
      transpose(source);
    } else {
      gather(source, from.access == Access::time_first);
    }
  }

 private:
  static constexpr int kPerWord = 4 / sizeof(T);
  static constexpr int kWords = Samples / kPerWord;
  static constexpr int kGroups = Channels / kChunkElements<T>;
  static constexpr int kSkew = 32 / kGroups;  // so that a transposing warp writes to all banks

  struct Source {
    const Cutout& cutout;
    i64 channel_stride, time_stride;
    u64 first;

    __device__ __forceinline__ bool has(int channel, int sample) const {
      return channel < cutout.channels && sample >= cutout.begin && sample < cutout.end;
    }
    __device__ __forceinline__ u64 at(int channel, int sample) const {
      return first + (channel * channel_stride + (cutout.time + sample) * time_stride) * sizeof(T);
    }
  };

  __device__ __forceinline__ void copy_rows(const Source& source) {
    const int channel = threadIdx.x / kLanes, lane = threadIdx.x % kLanes;
    const u64 own = source.at(channel, lane * kChunkElements<T>);
#pragma unroll
    for (int first = 0; first < kChunks; first += kLanes) {
      if (first + lane < kChunks) {
        copy_chunk_async(row<Chunk>(channel) + first + lane, own + first * sizeof(Chunk),
                         source.has(channel, (first + lane) * kChunkElements<T>));
      }
    }
  }

  // A thread loads a chunk of channels for each sample of a word.
  __device__ __forceinline__ void transpose(const Source& source) {
    constexpr int kApart = kPanelThreads / kGroups;
    constexpr int kTurns = ceil_div(kWords, kApart);
    const int channel = threadIdx.x % kGroups * kChunkElements<T>, own = threadIdx.x / kGroups;
    Chunk chunks[kTurns][kPerWord] = {};
#pragma unroll
    for (int i = 0; i < kTurns * kPerWord; ++i) {
      const int sample = (own + i / kPerWord * kApart) * kPerWord + i % kPerWord;
      if (source.has(channel, sample))
        chunks[i / kPerWord][i % kPerWord] = load_chunk(reinterpret_cast<const void*>(source.at(channel, sample)));
    }
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      if (own + turn * kApart >= kWords) break;
#pragma unroll
      for (int c = 0; c < kChunkElements<T>; ++c) {
        const u32 low = chunks[turn][0].word[c / kPerWord], high = chunks[turn][kPerWord - 1].word[c / kPerWord];
        row<u32>(channel)[c * kWords + own + turn * kApart] =
            kPerWord == 1 ? low : __byte_perm(low, high, c % 2 == 0 ? 0x5410 : 0x7632);
      }
    }
  }

  __device__ __forceinline__ void gather(const Source& source, bool time_first) {
    constexpr int kTurns = ceil_div(Samples, kLanes);
    const int channel = time_first ? threadIdx.x / kLanes : threadIdx.x % Channels;
    const int own = time_first ? threadIdx.x % kLanes : threadIdx.x / Channels;
    T samples[kTurns];
    u64 next = source.at(channel, own);
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn, next += kLanes * source.time_stride * sizeof(T))
      samples[turn] = load_if<T>(source.has(channel, own + turn * kLanes), next);
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      if (own + turn * kLanes < Samples) row<T>(channel)[own + turn * kLanes] = samples[turn];
    }
  }

  alignas(16) u32 words_[panel_bytes(Channels, Samples, sizeof(T)) / 4];
};

__device__ __forceinline__ void await_panels() {
  close_copy_group();
  await_copy_groups<0>();
  __syncthreads();
}

}  // namespace shapejit::backward
