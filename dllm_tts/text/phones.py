"""The English sound inventory: ARPAbet as in the CMU Pronouncing Dictionary."""

VOWELS = "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW".split()
CONSONANTS = "B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split()
SILENCE = "SIL"

# A vowel carries its stress: 0 none, 1 primary, 2 secondary.
PHONES = [SILENCE, *CONSONANTS, *(vowel + stress for vowel in VOWELS for stress in "012")]
PHONE_IDS = {phone: index for index, phone in enumerate(PHONES)}

# A unit is the start, middle or end of a phone, and one of `mini`'s codes is a unit at a pitch level.
PARTS = 3
UNITS = len(PHONES) * PARTS
LEVELS = 9
