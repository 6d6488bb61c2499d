// A checkpoint is the books written out as events. Each ledger file but the first begins with one.
#pragma once

#include "ledger/books/books.hpp"
#include "ledger/log/frame.hpp"

namespace allot::ledger {

std::vector<std::vector<std::byte>> encode_checkpoint(const Books& books);

// Applies a frame of either kind. Throws log::Corrupt, naming its file and offset.
void apply_frame(Books& books, const log::Frame& frame);

}  // namespace allot::ledger
