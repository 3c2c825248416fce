// An exchange without a payload: it ends when every rank has reached it. One block; bound by the link's latency.
//
// Constants: kRanks.
#include "shapejit/common/exchange.cuh"

using namespace shapejit;

__global__ void barrier(const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow flow) {
  Exchange<kRanks> exchange(peers, flow);
  exchange.send_nothing();
  exchange.receive();
}
