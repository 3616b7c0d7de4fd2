// Preloaded into `agora`, this notes how to undo each write to a database until that file is synced.
// power.rs reads the notes after a kill, and takes back what a power cut could have lost.
//
// POWER_NOTES is a folder, with a file of notes for each inode. POWER_IGNORES_SYNC turns fsync into
// nothing, which leaves the system calls that SQLite makes at synchronous=OFF.

#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// A note is this, and then `length` bytes that lay at `offset`.
struct note {
    uint64_t is_truncation, size_before, offset, length;
};

// A sync must not wipe the note of a write that it does not cover.
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void notes_of(const struct stat *file, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%ju", getenv("POWER_NOTES"), (uintmax_t)file->st_ino);
}

static void forget(const struct stat *file) {
    char path[PATH_MAX];
    notes_of(file, path);
    syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}

// Without its note a write would pass for synced, so any failure here is fatal.
static void note(int fd, int is_truncation, off_t offset, size_t length) {
    struct stat file;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || file.st_nlink == 0) return;
    if (is_truncation) length = file.st_size > offset ? file.st_size - offset : 0;
    struct note head = {is_truncation, file.st_size, offset, length};
    size_t size = sizeof head + length;
    char *whole = calloc(1, size), path[PATH_MAX];
    if (!whole || pread(fd, whole + sizeof head, length, offset) < 0) abort();
    memcpy(whole, &head, sizeof head);
    notes_of(&file, path);
    int notes = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (notes < 0 || write(notes, whole, size) != (ssize_t)size) abort();
    close(notes);
    free(whole);
}

ssize_t pwrite(int fd, const void *bytes, size_t length, off_t offset) {
    pthread_mutex_lock(&turn);
    note(fd, 0, offset, length);
    ssize_t written = syscall(SYS_pwrite64, fd, bytes, length, offset);
    pthread_mutex_unlock(&turn);
    return written;
}

int ftruncate(int fd, off_t size) {
    pthread_mutex_lock(&turn);
    note(fd, 1, size, 0);
    int result = syscall(SYS_ftruncate, fd, size);
    pthread_mutex_unlock(&turn);
    return result;
}

int fsync(int fd) {
    if (getenv("POWER_IGNORES_SYNC")) return 0;
    struct stat file;
    pthread_mutex_lock(&turn);
    int result = syscall(SYS_fsync, fd);
    if (result == 0 && fstat(fd, &file) == 0) forget(&file);
    pthread_mutex_unlock(&turn);
    return result;
}

// A new file can get the inode of a deleted one, and must not get its notes.
int unlinkat(int folder, const char *path, int flags) {
    struct stat file;
    pthread_mutex_lock(&turn);
    int was_last = fstatat(folder, path, &file, AT_SYMLINK_NOFOLLOW) == 0 && file.st_nlink == 1;
    int result = syscall(SYS_unlinkat, folder, path, flags);
    if (result == 0 && was_last) forget(&file);
    pthread_mutex_unlock(&turn);
    return result;
}

int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }

ssize_t pwrite64(int fd, const void *bytes, size_t length, off64_t offset) {
    return pwrite(fd, bytes, length, offset);
}

int ftruncate64(int fd, off64_t size) { return ftruncate(fd, size); }

int fdatasync(int fd) { return fsync(fd); }
