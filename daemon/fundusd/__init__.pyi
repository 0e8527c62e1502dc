from fundus_detector.anatomy import LandmarkError as LandmarkError
from fundusd.batch.detection import Detection as Detection
from fundusd.batch.library import detect as detect
from fundusd.batch.library import detect_many as detect_many
from fundusd.errors import UnreadableError as UnreadableError

__version__: str
