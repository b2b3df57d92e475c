# Unit and property tests of src/core.  They need libcmocka-dev and libjansson-dev.
#
#   make -C test/unit                    run every test_*.c
#   make -C test/unit TESTS=test_cap     run some of them
#   make -C test/unit TEST_SEED=7        draw other random cases
#   make -C test/unit compare            print the packers' figures beside Gobblin's

TOP := ../..
BUILD := $(TOP)/build/unit

TESTS := $(basename $(sort $(wildcard test_*.c)))
SHARED := $(patsubst $(TOP)/src/%.c,$(BUILD)/%.o,$(wildcard $(TOP)/src/core/*.c)) \
	$(patsubst %.c,$(BUILD)/%.o,$(wildcard support/*.c))

CFLAGS ?= -O1 -g
SANITIZE := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all \
	-fno-omit-frame-pointer
WARNINGS := -Wall -Wextra -Wshadow -Wmissing-prototypes -Wdeclaration-after-statement -Wvla -Werror
COMPILE = $(CC) $(CPPFLAGS) -I$(TOP)/src $(CFLAGS) $(WARNINGS) $(SANITIZE) -MMD -MP -c -o $@ $<

MAKEFLAGS += --no-print-directory

.PHONY: check compare clean
.SECONDARY:

check: $(addprefix $(BUILD)/,$(TESTS))
	@./run.sh $^

compare: $(BUILD)/compare
	@$<

clean:
	rm -rf $(BUILD)

$(BUILD)/core/%.o: $(TOP)/src/core/%.c Makefile
	@mkdir -p $(@D)
	@$(COMPILE)

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	@$(COMPILE)

$(addprefix $(BUILD)/,$(TESTS) compare): %: %.o $(SHARED)
	@$(CC) $(LDFLAGS) $(SANITIZE) -o $@ $^ -lcmocka -ljansson -lm

-include $(wildcard $(BUILD)/*.d $(BUILD)/*/*.d)
