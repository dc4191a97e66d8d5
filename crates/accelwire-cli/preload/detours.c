// Sends every call of a function to its hook, by writing a jump over its first instructions.
//
// A library that was linked with -Bsymbolic-functions calls itself directly, so defining its names
// is not enough. Only this process's copy changes. The instructions that the jump covers move to a
// page nearby, followed by a jump back, and that is then the way to the original.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload.h"

#if CAN_DETOUR

// A detour's part of the page: a jump to the hook, then the moved instructions and the jump back.
enum { SLOT_BYTES = 64, MOVED_AT = 16 };

#ifdef __x86_64__

enum { JUMP_BYTES = 5, REACH = 1 << 30 };

static void write_jump(uint8_t *at, const uint8_t *to) {
    const int32_t distance = to - (at + JUMP_BYTES);
    memcpy(at + 1, &distance, sizeof distance);
    at[0] = 0xe9;
}

static void write_far_jump(uint8_t *at, void *to) {
    memcpy(at, "\xff\x25\0\0\0\0", 6);  // jmp *0(%rip)
    memcpy(at + 6, &to, sizeof to);
}

// Copies one instruction and gives its length, or 0 if it is none of those that start a function.
static int move_instruction(uint8_t *to, const uint8_t *from) {
    int length = from[0] == 0x66, immediate = 0, relative_at = 0;
    length += (from[length] & 0xf0) == 0x40;  // REX
    const uint8_t opcode = from[length++];
    if (!memcmp(from, "\xf3\x0f\x1e\xfa", 4)) {  // endbr64
        length = 4;
    } else if ((opcode & 0xf8) != 0x50) {  // push
        if (opcode == 0x0f) {
            // xorps, movd, movzb, pxor
            if (!memchr("\x57\x6e\xb6\xef", from[length++], 4)) return 0;
        } else if (opcode == 0x83 || (opcode == 0x81 && from[0] != 0x66)) {  // add, sub, cmp
            immediate = opcode == 0x83 ? 1 : 4;
        } else if (!memchr("\x31\x85\x89\x8b\x8d", opcode, 5)) {  // xor, test, mov, lea
            return 0;
        }
        const int mode = from[length] >> 6, operand = from[length] & 7;
        length++;
        const int base = mode != 3 && operand == 4 ? from[length++] & 7 : operand;
        if (mode == 0 && operand == 5) relative_at = length;
        length += (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0) + immediate;
    }
    memcpy(to, from, length);
    if (relative_at) {
        int32_t distance;
        memcpy(&distance, from + relative_at, sizeof distance);
        distance += from - to;
        memcpy(to + relative_at, &distance, sizeof distance);
    }
    return length;
}

#else

enum { JUMP_BYTES = 4, REACH = 127 << 20 };

static void write_jump(uint8_t *at, const uint8_t *to) {
    const uint32_t jump = 0x14000000 | ((to - at) / 4 & 0x3ffffff);
    memcpy(at, &jump, sizeof jump);
}

static void write_far_jump(uint8_t *at, void *to) {
    memcpy(at, (uint32_t[]){0x58000050, 0xd61f0200}, 8);  // ldr x16, .+8; br x16
    memcpy(at + 8, &to, sizeof to);
}

// Copies one instruction and gives its length, or 0 if it is one that cannot be moved.
static int move_instruction(uint8_t *to, const uint8_t *from) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    const bool is_hint = (word & 0xfffff01f) == 0xd503201f;  // as bti and paciasp are
    const bool is_branch = (word & 0x1c000000) == 0x14000000 && !is_hint;
    const bool is_adr = (word & 0x9f000000) == 0x10000000;
    const bool loads_literal = (word & 0x3b000000) == 0x18000000;
    if (is_branch || is_adr || loads_literal) return 0;
    if ((word & 0x9f000000) == 0x90000000) {  // adrp counts 4 KiB pages, in two fields
        const uint32_t pages = ((word >> 3 & 0x1ffffc) | (word >> 29 & 3)) +
                               ((uintptr_t)from >> 12) - ((uintptr_t)to >> 12);
        word = (word & 0x9f00001f) | (pages & 3) << 29 | (pages & 0x1ffffc) << 3;
    }
    memcpy(to, &word, sizeof word);
    return sizeof word;
}

#endif

static bool is_in_reach(const uint8_t *page, const struct detour *detours, int count) {
    for (int i = 0; i < count; i++) {
        if (labs(page - (uint8_t *)detours[i].function) > REACH) return false;
    }
    return true;
}

static uint8_t *map_page_near(const struct detour *detours, int count) {
    for (long step = 1; step < REACH >> 17; step++) {
        const long distance = (step % 2 ? -step : step) * (1 << 17);
        void *wish = (void *)(((uintptr_t)detours->function + distance) & -(uintptr_t)getpagesize());
        void *page = mmap(wish, getpagesize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (page == MAP_FAILED) break;
        if (is_in_reach(page, detours, count)) return page;
        munmap(page, getpagesize());
    }
    return NULL;
}

static bool fill_slot(uint8_t *slot, const struct detour *detour) {
    write_far_jump(slot, detour->hook);
    if (!detour->original) return true;
    const uint8_t *function = detour->function;
    int moved = 0;
    while (moved < JUMP_BYTES) {
        const int length = move_instruction(slot + MOVED_AT + moved, function + moved);
        if (length == 0) return false;
        moved += length;
    }
    write_jump(slot + MOVED_AT + moved, function + moved);
    return true;
}

// The code stays executable throughout, as other threads may be running its neighbours.
static bool protect_entries(const struct detour *detours, int count, int write) {
    bool has_all = true;
    for (int i = 0; i < count; i++) {
        const uintptr_t entry = (uintptr_t)detours[i].function, page = entry & -(uintptr_t)getpagesize();
        has_all &= mprotect((void *)page, entry + JUMP_BYTES - page, PROT_READ | PROT_EXEC | write) == 0;
    }
    return has_all;
}

bool make_detours(const struct detour *detours, int count) {
    uint8_t *page = map_page_near(detours, count);
    if (!page) return false;
    bool is_ready = true;
    for (int i = 0; i < count; i++) is_ready &= fill_slot(page + i * SLOT_BYTES, &detours[i]);
    __builtin___clear_cache((char *)page, (char *)page + count * SLOT_BYTES);
    is_ready = is_ready && mprotect(page, getpagesize(), PROT_READ | PROT_EXEC) == 0 &&
               protect_entries(detours, count, PROT_WRITE);
    for (int i = 0; is_ready && i < count; i++) {
        if (detours[i].original) *detours[i].original = page + i * SLOT_BYTES + MOVED_AT;
        write_jump(detours[i].function, page + i * SLOT_BYTES);
        __builtin___clear_cache(detours[i].function, (char *)detours[i].function + JUMP_BYTES);
    }
    protect_entries(detours, count, 0);
    if (!is_ready) munmap(page, getpagesize());
    return is_ready;
}

#endif
