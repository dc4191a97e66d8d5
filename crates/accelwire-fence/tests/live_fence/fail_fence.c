// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A module for the test guest alone. vgem cannot fail a fence, so this does: a process writes
 * "FD ERRNO" to /sys/module/fail_fence/parameters/fail, and that sync file signals with the error.
 */
#include <linux/dma-fence.h>
#include <linux/module.h>
#include <linux/sync_file.h>

static int fail(const char *text, const struct kernel_param *param)
{
	struct dma_fence *fence;
	int fd, error;

	if (sscanf(text, "%d %d", &fd, &error) != 2)
		return -EINVAL;
	fence = sync_file_get_fence(fd);
	if (!fence)
		return -EBADF;
	dma_fence_set_error(fence, -error);
	dma_fence_signal(fence);
	dma_fence_put(fence);
	return 0;
}

static const struct kernel_param_ops fail_ops = { .set = fail };
module_param_cb(fail, &fail_ops, NULL, 0200);

MODULE_DESCRIPTION("Signals a sync file with an error");
MODULE_LICENSE("Dual MIT/GPL");
