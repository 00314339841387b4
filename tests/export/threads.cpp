// Two exports in one C++ program, each searched by many threads at once from its very first call.
#include "tested.h"
#include "wanderer.h"

#include <cstdio>
#include <thread>
#include <vector>

int main() {
    const uint8_t data[11] = {1, 2, 3}, table[8] = {}, target[13] = {0, 0, 15, 255};
    const uint8_t words[8] = {1, 0, 0, 0, 5}, least[4] = {255};
    std::vector<std::vector<uint64_t>> found(24);
    std::vector<std::thread> threads;
    for (auto &own : found)
        threads.emplace_back([&, mine = &own] {
            auto keep = [](void *list, const tested_hit *hit) {
                return static_cast<std::vector<uint64_t> *>(list)->push_back(hit->nonce), 0;
            };
            tested_options options = {};
            options.table = table;
            wanderer_hit hit = {};
            const int scanned = tested_scan(data, sizeof data, target, 0, 8000000, &options, keep, mine);
            const int solved = wanderer_solve(words, sizeof words, least, 0, UINT64_MAX, nullptr, &hit);
            mine->push_back(scanned == 0 && solved == 1 ? hit.nonce : UINT64_MAX);
        });
    for (auto &thread : threads) thread.join();
    for (auto &own : found) {
        for (auto nonce : own) std::printf("%llu ", (unsigned long long)nonce);
        std::puts("");
    }
}
