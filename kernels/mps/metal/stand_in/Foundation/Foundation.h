// A STAND-IN written for a syntax check. It is not Apple's header, and parsing against it is no
// check against Apple's SDK. It declares only what we call, as Apple's references give it.
#pragma once

#define nil nullptr
#define YES __objc_yes

using BOOL = bool;  // On arm64.
using NSInteger = long;
using NSUInteger = unsigned long;

#pragma clang assume_nonnull begin

@protocol NSObject
@end

@protocol NSCopying
@end

__attribute__((objc_root_class))
@interface NSObject<NSObject>
+ (instancetype)alloc;
+ (instancetype)new;
@end

@interface NSString : NSObject <NSCopying>
@property(nullable, readonly) const char* UTF8String __attribute__((objc_returns_inner_pointer));
+ (nullable instancetype)stringWithUTF8String:(const char*)text;
@end

@interface NSNumber : NSObject <NSCopying>
+ (NSNumber*)numberWithLongLong:(long long)value;
@end

@interface NSError : NSObject <NSCopying>
@property(readonly, copy) NSString* localizedDescription;
@end

@interface NSProcessInfo : NSObject
@property(class, readonly, strong) NSProcessInfo* processInfo;
@property(readonly, copy) NSString* operatingSystemVersionString;
@end

@interface NSArray<__covariant Element> : NSObject <NSCopying>
@property(nullable, nonatomic, readonly) Element firstObject;
@end

@interface NSMutableArray<Element> : NSArray <Element>
+ (instancetype)arrayWithCapacity:(NSUInteger)count;
- (void)addObject:(Element)element;
@end

@interface NSDictionary<__covariant Key, __covariant Value> : NSObject <NSCopying>
@end

@interface NSMutableDictionary<Key, Value> : NSDictionary <Key, Value>
- (void)setObject:(Value)value forKey:(Key<NSCopying>)key;
@end

#pragma clang assume_nonnull end
